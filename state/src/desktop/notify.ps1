Add-Type -AssemblyName System.Windows.Forms, System.Drawing;
$icon = New-Object System.Windows.Forms.NotifyIcon;
$icon.Icon = [System.Drawing.SystemIcons]::Warning;
$icon.Visible = $true;
$icon.ShowBalloonTip(10000, $env:AGENTSAN_TITLE, $env:AGENTSAN_BODY, 'Warning');
Start-Sleep -Seconds 10;
$icon.Dispose();
