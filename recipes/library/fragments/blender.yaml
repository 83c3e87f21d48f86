description: The Blender 3D suite on software OpenGL, with no splash or quick set-up
steps:
  - name: Install Blender
    packages: [blender, libgl1-mesa-dri]
  # Blender has no system-wide preferences, but runs each script in this folder before it shows the splash.
  - name: Configure Blender
    write:
      path: /usr/share/blender/scripts/startup/gilt.py
      content: |
        import os

        import bpy


        def register():
            # Once a task has saved preferences, they decide.
            if not os.path.exists(os.path.join(bpy.utils.user_resource("CONFIG"), "userpref.blend")):
                bpy.context.preferences.view.show_splash = False
                bpy.context.preferences.extensions.use_online_access_handled = True


        def unregister():
            pass
test: blender --version
